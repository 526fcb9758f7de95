"""The search for an edit that makes a refuted claim true."""
