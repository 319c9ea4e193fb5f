"""Put on the PYTHONPATH of an installer, so it holds nothing else."""
