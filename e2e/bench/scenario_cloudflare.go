package main

var cloudflareScenarios []scenario
