"""From a suite to stored runs: the plan, its jobs, pools and the store."""
