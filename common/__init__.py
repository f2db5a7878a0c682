"""The code that the labs' scripts share. Start with `learning/`; the rest is setup and plotting.

Each layer imports only from later layers: `studies`, `resuming`, `reporting`, `learning`,
`demonstrations`, `environments`, and then the other modules of this directory.
"""
