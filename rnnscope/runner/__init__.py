"""What studies run on: jobs, their store, exports, and the pools that run them."""
