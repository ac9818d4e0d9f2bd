"""Both papers, reproduced: their networks, figures and claims."""
