"""What a policy is trained on and judged by. Free of torch."""
