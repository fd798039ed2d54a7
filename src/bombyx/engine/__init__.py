"""The one flow: a coordinator leases requests to workers, and commits their outcomes to a job."""
