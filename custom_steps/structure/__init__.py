"""What a model's density says about its variables: factors, supports and full conditionals."""
