"""Networks of several layers, each written as the equations of one step and run by one kernel."""
