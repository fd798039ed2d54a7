"""Requests and responses, as a spider handles them."""
