"""Join credits rewards to their impressions, and writes what they teach as updates."""
