"""The study of the chapter "What works": which method sorts a folder into its classes, with no labels?"""
