"""Requests as a job stores them and a worker receives them, with no pickle."""
