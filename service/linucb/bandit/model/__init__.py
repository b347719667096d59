"""What is learned: each arm's sufficient statistics, the weights solved from them, and the file that holds them."""
