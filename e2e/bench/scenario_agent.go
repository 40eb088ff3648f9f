package main

var agentScenarios []scenario
