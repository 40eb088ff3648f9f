package main

var placeholderScenarios []scenario
