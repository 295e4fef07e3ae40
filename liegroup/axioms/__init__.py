"""The seven tests of Cantrell (2018, §3.2), their controls and their report."""
