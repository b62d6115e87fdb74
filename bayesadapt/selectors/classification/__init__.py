"""Classification problems on which Gibbs posteriors are exact, and procedures for them."""
