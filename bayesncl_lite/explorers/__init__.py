"""The widget base, and the explorer that the API page names."""
