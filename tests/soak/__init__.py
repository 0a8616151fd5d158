"""Long trials of a whole daemon. All traffic is on loopback, and bounded in count and time."""
