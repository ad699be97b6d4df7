"""`sonoprism serve`: a page for separating, enhancing and the codec tools."""
