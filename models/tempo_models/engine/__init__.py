"""The compiled machinery under the recurrent models: the scan and its matrix products."""
