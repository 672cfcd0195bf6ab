"""Tokens and cost by agent, model, day and turn, and the daily budgets."""
