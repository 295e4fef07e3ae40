"""The application: corpora, the ledger of claims, studies, reports and the command line."""
