"""The topics and rights that the service needs, and how topics are created and checked."""
