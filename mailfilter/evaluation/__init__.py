"""Error rates on held-out mail, for the default recipe and two baselines. Changes nothing."""
