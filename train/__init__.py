"""Tasks, identification, policies and the methods that train them."""
