"""The separation-rank paper's §6.2: how alike are the states of the words of one sentence?"""
