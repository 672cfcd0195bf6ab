"""The code that runs inside the sandbox. The box trusts nothing that it says."""
