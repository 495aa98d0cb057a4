"""Benchmarks for asv. Each fails if the scheduler's decisions are not the right ones."""
