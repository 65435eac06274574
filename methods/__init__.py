"""The built-in methods, in folders by idea. The registry imports every module."""
