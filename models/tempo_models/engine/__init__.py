"""The compiled machinery under the recurrent models: vector lanes, products and the scan."""
