"""Entering outcomes in the job, through the item pipelines."""
