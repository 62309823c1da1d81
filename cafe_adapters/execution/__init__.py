"""Running cells: scheduling, retries, limits and shared calls."""
