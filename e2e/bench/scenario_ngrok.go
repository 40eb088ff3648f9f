package main

var ngrokScenarios []scenario
