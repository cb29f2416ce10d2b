"""The speed targets other than the race on effective draws: python -m benchmarks.targets"""
