"""Many runs at once: compare, detectability and fleet."""
