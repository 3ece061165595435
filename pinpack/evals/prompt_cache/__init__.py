"""What memory in a prompt costs under a provider's prompt cache: `pinpack eval cache`.

- `simulator`: a prompt cache with breakpoints.
- `replay`: conversations sent through that cache, once for each way to put memory in a prompt.
"""
