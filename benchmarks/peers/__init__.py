"""Install, train and run each peer. Scripts named in_*.py run in the peer's environment."""
