"""The engine that runs studies: jobs, their store, exports, and the pools that run them."""
