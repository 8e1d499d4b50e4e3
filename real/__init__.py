"""The live world: a gateway, engines and workers as Linux processes, driven by the same dispatcher."""
