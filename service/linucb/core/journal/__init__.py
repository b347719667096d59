"""The journal is the log of all impressions and rewards, partitioned by event id."""
