"""Any encoder and decoder, published or your own, behind one `Codec`."""
