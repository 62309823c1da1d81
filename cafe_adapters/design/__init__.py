"""Factors, configurations, designs and their size."""
