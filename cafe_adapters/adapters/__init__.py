"""Systems: what turns a configuration and an item into an answer."""
