"""The networks, and the algorithms that train and evaluate them."""
