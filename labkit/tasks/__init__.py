"""Task graphs, batching and runtimes."""
