"""An API server for more objects than a real one holds on a small machine."""
