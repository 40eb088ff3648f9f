package main

var gatewayScenarios []scenario
