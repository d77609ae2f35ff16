"""`feod detect` over one recording or many, on this machine or on a cluster."""
