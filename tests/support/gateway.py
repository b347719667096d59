"""A gateway process, called as a web server would call it."""
