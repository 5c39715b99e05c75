"""Speed, memory and accuracy measurements. Run one from the checkout: `python -m benchmarks.<name>`."""
