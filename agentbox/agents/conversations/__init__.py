"""Conversations, their records in the pod, and their ending."""
